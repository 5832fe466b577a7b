import pytest


def _fields(form, label, head, upos="X", xpos="XX", lemma=None):
    return form, label, head, upos, xpos, lemma or form


@pytest.fixture
def treebank(tmp_path):
    """Writes CoNLL-U from sentences whose words are written form/label/head[/UPOS/XPOS/lemma]."""

    def write(*sentences, name="trees.conllu"):
        lines = []
        for sentence in sentences:
            words = [_fields(*word.split("/")) for word in sentence.split()]
            lines.append(f"# text = {' '.join(word[0] for word in words)}")
            for number, (form, label, head, upos, xpos, lemma) in enumerate(words, 1):
                fields = [str(number), form, lemma, upos, xpos, "_", head, label, "_", "_"]
                lines.append("\t".join(fields))
            lines.append("")
        path = tmp_path / name
        path.write_text("\n".join(lines) + "\n")
        return path

    return write
