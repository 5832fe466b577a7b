# ruff: noqa: RUF001
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structgen.corpora import notation


def clean(utterance):
    speech = notation.spoken(utterance)
    return None if speech.fault else notation.normalized(speech.text)


@pytest.mark.parametrize(
    ("utterance", "line"),
    [
        ("Where's Teddy goin(g)? \x15120_480\x15", "where's teddy going ?"),
        ("look . 120_480", "look ."),
        ("<the red> [//] the blue one [/] one .", "the red the blue one one ."),
        ("<I think> [/-] come on !", "i think come on !"),
        ("no [x 3] , <sit down> [x 2] .", "no sit down ."),
        ("&-um (.) &+b &=laughs it's (1.5) a &uh bird .", "it's a bird ."),
        ("ice+cream and thank_you and no-no .", "ice cream and thank you and no-no ."),
        ("gimme [: give me] 0the ba:ll@c [=! is it xxx?] . [+ bch]", "gimme ball ."),
        ('+" say “hi” +...', "say hi ."),
        ("+< is it +//?", "is it ?"),
        ("↑wow ⌈rhi^no⌉ ‡ ↫c-c↫café", "wow rhino café ."),
        ("awww .", "awww ."),
        ("ºsoftº ΔfastΔ la\u0397\u0314ugh \u03a5\u0308ohΥ\u0308 .", "soft fast laugh oh ."),
        ("Δες 1º .", "δες 1º ."),
        ("a t@l-shirt , Ana@s:spa's .", "a t-shirt ana's ."),
        ("⌈3well⌉3 ⌊2 go ⌋2 ⌈&-uh⌉ °0it° on ⇗ 10_20", "well go on ."),
        ("one \x151_2\x15 two •3_4• three 5_6 four ? 7_8", "one two three four ?"),
        ("a@l+b@l xx@k Rex@f's bone$n:prop ?", "a b xx rex's bone ?"),
        ("007 had 10 , 0.5 or 1,000 at 3:05 0det .", "007 had 10 0.5 or 1,000 at 3:05 ."),
        ("&{l=soft go &*FAT:mhm on &}l=soft &{n=BANG} ((coughs)) +!?", "go on ?"),
        ("+, le~ha ha#bayit # it walk-0s -- o'clock +\"/.", "leha habayit it walk o'clock ."),
        ("she said ‘don’t’ , ‘cause it´s late.", "she said don't 'cause it's late ."),
        ("so\u0332 ☺\ufe0fgood☺\ufe0f \x02\x01now\x02\x02 ˈbaˌnaːna", "so good now banana ."),
        ("ไม้ น้ำ ຂ້ອຍ ខ្ញុំ ကျွန် བོད་སྐད ?", "ไม้ น้ำ ຂ້ອຍ ខ្ញុំ ကျွန် བོད་སྐད ?"),
        ("धीरे-धीरे चलो ।", "धीरे-धीरे चलो ."),
        ("\u200fمی\u200cروی ، كَتَـبَ ؟", "می\u200cروی كَتَبَ ?"),
        ("שָׁלוֹם ג׳ירפה !", "שָׁלוֹם ג׳ירפה !"),
        ("അവന്\u200d cafe\u0301 .", "അവന്\u200d cafe\u0301 ."),
        ("好，&-嗯，「走」吧！", "好 走 吧 !"),
        ("ラーメン\u3000ですか？", "ラーメン ですか ?"),
        ("何？ はい。", "何 はい ."),
        ("Ո՞ւր ես։", "ուր ես ?"),
        ("ደህና፡ነህ፧", "ደህና ነህ ?"),
        ("ΠΩΣ προϋπόθεση ;", "πως προϋπόθεση ?"),
        ("τι \u037e", "τι ?"),
        ("well ;", "well ."),
        ("¿Qué? ¡Ñam!", "qué ñam !"),
        ("Hawaiʻi ʔaba ʕec kʰa col·legi İki .", "hawaiʻi ʔaba ʕec kʰa col·legi iki ."),
    ],
)
def test_cleaning(utterance, line):
    assert clean(utterance) == line


def test_every_mark_of_conversation_analysis_goes():
    for mark in "⁑↑↓↻≠∙∾⤆⤇Ἡ⁇§⁎°∆∇∬∮▁▔◉☺♋Ϋ→↗↘⇗⇘∞≈≋≡⌈⌉⌊⌋":
        assert notation.spoken(f"{mark}Go o{mark}n{mark} {mark}").text == "Go on", mark


def test_every_form_marker_goes_and_what_is_spoken_after_it_stays():
    markers = "b c d f fp g i k l n o p q sas si sl t u wp x z:a-1 s s:eng+fra s:eng&spa s:zho-yue"
    silent = dict.fromkeys(("", "$n", "@s:deu$v:aux"), "wug")
    spoken = {"-s": "wugs", "-es": "wuges", "$n-s": "wugs", "'s": "wug's", "-'s": "wug's"}
    spoken |= {"-ing": "wug-ing", "-s'": "wugs'", "-shaped": "wug-shaped"}
    for marker in [*markers.split(), "z:a.b", "z:a/b", "z:น้ำ"]:
        for suffix, word in (silent | spoken).items():
            assert clean(f"a wug@{marker}{suffix}, too?") == f"a {word} too ?", marker + suffix


def test_a_letter_in_the_plural_has_its_ending():
    assert clean("mind your p@ls and q@ls$n .") == "mind your ps and qs ."


@pytest.mark.parametrize(
    "utterance",
    [
        *("a xxx .", "<yyy> [?] .", "www.", "hi Dwww .", "0 [=! x] ."),
        *("a xxx@s .", "a ⌈2xxx⌉2", "a ΫxxxΫ", "a XXXX", "caf\ufffd .", "⌈2 ⌉2 ' - ↗"),
    ],
)
def test_utterances_that_give_no_line(utterance):
    assert notation.spoken(utterance).fault


def test_asides_have_their_reasons():
    speech = notation.spoken("&-um 0is he goed [: went] [* m] [= to bed] &*FAT:yes ? [+ bch]")
    assert dict(speech.asides) == {
        "filler, fragment or nonword": "um",
        "word that the speaker omitted": "is",
        "transcriber's replacement": "went",
        "transcriber's comment": "to bed",
        "word interposed by another speaker": "yes",
    }


@given(st.lists(st.sampled_from([*"ab '[]<>()&+_@:.?0\x15⌈Ἡ$", "[/]", "(.)"])).map("".join))
def test_no_notation_survives(utterance):
    if line := clean(utterance):
        *words, mark = re.sub("(?<=0)[.:](?=0)", "", line).split(" ")
        assert mark in ".?!"
        assert all(word and set(word) <= set("ab'0") for word in words)


@given(st.lists(st.sampled_from([*"aé0 ',.?!\t_", "xx", "X", "ww", "Ww", "y"])).map("".join))
def test_a_pause_changes_nothing(utterance):
    assert notation.spoken(f"(.) {utterance}") == notation.spoken(utterance)


def test_long_runs_of_any_sign_take_linear_time():
    start = time.process_time()
    for run in [*".;'-0[(#@+↫\u2018•x", "&*", "[:", "((", "1_", "0.", "a-"]:
        notation.normalized(notation.spoken(f"é {run * 60_000}a").text)
    assert time.process_time() - start < 5
