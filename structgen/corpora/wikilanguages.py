"""What the Wikipedias of different languages call their back matter and disambiguation pages."""

# ruff: noqa: RUF001 (Cyrillic and Turkish letters are meant.)

import re

_BACK_MATTER = {
    "ar": "انظر أيضا|انظر أيضًا|مراجع|المراجع|مصادر|المصادر|وصلات خارجية|روابط خارجية|ملاحظات",
    "ca": "vegeu també|referències|notes|bibliografia|enllaços externs",
    "cs": "odkazy|reference|poznámky|literatura|související články|externí odkazy",
    "da": "se også|referencer|noter|kilder|litteratur|eksterne henvisninger|eksterne links",
    "de": "siehe auch|literatur|weblinks|einzelnachweise|anmerkungen|quellen|belege|fußnoten",
    "en": "see also|references?|notes|footnotes|endnotes|citations|sources|works cited"
    "|bibliography|further reading|external links?|other websites|related pages",
    "es": "véase también|referencias|notas|bibliografía|fuentes|enlaces externos",
    "fi": "katso myös|lähteet|viitteet|kirjallisuutta|aiheesta muualla",
    "fr": "voir aussi|notes|références|annexes|bibliographie|sources|articles connexes"
    "|liens? externes?",
    "he": "ראו גם|לקריאה נוספת|קישורים חיצוניים|הערות שוליים",
    "id": "lihat pula|referensi|catatan|catatan kaki|bacaan lanjutan|pranala luar",
    "it": "note|bibliografia|voci correlate|altri progetti|collegamenti esterni",
    "ja": "脚注|注釈|出典|参考文献|関連項目|外部リンク",
    "ko": "같이 보기|각주|참고 문헌|외부 링크",
    "nl": "zie ook|bronnen|noten|referenties|literatuur|externe links?",
    "pl": "zobacz też|uwagi|przypisy|bibliografia|linki zewnętrzne",
    "pt": "ver também|referências|notas|bibliografia|ligações externas",
    "ru": r"см\. также|примечания|комментарии|литература|источники|ссылки",
    "sv": "se även|referenser|källor|noter|vidare läsning|externa länkar",
    "tr": "ayrıca bakınız|kaynakça|kaynaklar|notlar|dış bağlantılar",
    "uk": r"див\. також|примітки|джерела|література|посилання",
    "zh": "参见|參見|参考文献|參考文獻|参考资料|參考資料|注释|註釋|延伸阅读|延伸閱讀"
    "|外部链接|外部連結",
}
LANGUAGES_WITH_HEADINGS = frozenset(_BACK_MATTER)

# Both the name of the template and the title's suffix.
_DISAMBIGUATION = (
    "disambiguation|begriffsklärung|homonymie|desambiguación|desambiguação|desambiguació|disambigua"
    "|disambiguasi|doorverwijspagina|ujednoznacznienie|rozcestník|flertydig|förgrening"
    "|olika betydelser|täsmennyssivu|anlam ayrımı|dezambiguizare|egyértelműsítő lap|định hướng"
    "|значения|значення|αποσαφήνιση|פירושונים|توضيح|ابهام\u200c?زدایی|曖昧さ回避"
    "|消歧[义義]|동음이의|แก้ความกำกวม"
)
_DISAMBIGUATION_TITLE = re.compile(rf"\((?:{_DISAMBIGUATION})\)\Z", re.IGNORECASE)
DISAMBIGUATION_CATEGORY = re.compile(
    rf"{_DISAMBIGUATION}|.*disambiguation pages|(?:all )?set index articles(?: on .*)?"
)
DISAMBIGUATION_MARK = re.compile(
    rf"{_DISAMBIGUATION}|__disambig__|dmbox|sia|disambig-.*|dp|peker|egyért|des|desambig|aimai"
    r"|.*の曖昧さ回避|patronymie|toponymie|неоднозначность|многозначность"
    r"|(?:список )?однофамильц(?:ы|ев)"
    r"|(?!italic|redirect|.*needed|.*links|split)"
    r"(?:.*disambig(?:uation)?(?:[ -](?:cleanup|page|plants))?|disamb?\d?|(?:.*[ -])?dab)"
    r"|(?:hn|geo|road|school|hospital|number|num|math|callsign|mil-unit)-?(?:dis|dab)(?:-cleanup)?"
    r"|(?:.* )?set[ -]?index(?: article)?"
    r"|(?:ship|mountain|lake|river|road|sport|storm|media|chemistry|locomotive|molform"
    r"|molecular formula|greek myth) ?index|(?:plant|animal|fungus) common name"
    r"|surnames?|(?:given|first|personal) name|forename|nickname"
)
_MAY_REFER_TO = re.compile(
    r"(?:\b(?:may|can|could|might)(?: \w++(?<!also))? (?:refer|mean|stand for)\b[^.:]{0,50}:"
    r"|\b(?:may|can) refer to|\brefers to:|\bwith (?:the|this) (?:sur|given |nick)?name include:"
    r"|\bsteht für:|\bbezeichnet:|\bName folgender \w+:|\bpeut (?:désigner|faire référence à) ?:"
    r"|\bpuede referirse a:|\bpode referir-se a:|\bpuò riferirsi a:|\bkan verwijzen naar:"
    r"|\bможет означать:|可以指[：:])\Z"
)
_LONGEST_OPENING = 300


def is_back_matter(heading: str, language: str) -> bool:
    """Whether `heading` names references or the like, alone or as in "Notes and references"."""
    names = _BACK_MATTER.get(language, _BACK_MATTER["en"])
    parts = re.split(r", | (?:and|&|und|et|y|e|en) |/", heading.strip(" .:'").lower())
    return all(re.fullmatch(f"{names}|{_BACK_MATTER['en']}", part.strip()) for part in parts)


def looks_like_disambiguation(title: str, opening: str) -> bool:
    """Whether a page's title or first paragraph shows that it only lists other pages."""
    return bool(_DISAMBIGUATION_TITLE.search(title.strip())) or (
        len(opening) < _LONGEST_OPENING and bool(_MAY_REFER_TO.search(opening.strip()))
    )
