"""The decoding of CSV files."""

import pytest

from autograder.common.spreadsheet import read_csv_table

WESTERN_COMMENTS = [
    *("You’re close", "Don’t", "It’s fine", "“Good”", "‘ok’", "Nice – but why?", "good — yes"),
    *("Almost…", "• sign", "½ mark off", "2 × 3", "1÷2", "±1", "x² not x", "5 µs", "90°", "§2"),
    *("£5", "€5", "naïve", "Très bien", "Déjà vu", "Ça va", "À revoir", "Où ?", "cœur", "Größe"),
    *("Schön", "Übung", "¿Por qué?", "¡Bien!", "Señal", "Atenção", "Não", "È così", "Perché"),
    *("Rätt", "Næsten", "Hyvä", "Bjørn", "Það er rétt"),
]
COMMENTS_BY_CODE_PAGE = {
    "cp1250": ["Błąd w znaku", "Téměř správně"],
    "cp1251": ["Хорошо", "Почти верно", "Помилка"],
    "cp1253": ["Πολύ καλά"],
    "cp1254": ["Yanlış işaret"],
    "cp1255": ["טוב מאוד"],
    "cp1256": ["جيد جدا"],
    "cp1257": ["Teisingai, ačiū"],
    "cp874": ["ดีมาก"],
    "cp932": ["よくできました"],
    "gbk": ["很好", "符号错误"],
    "cp949": ["잘했어요"],
}


def read_last_comment(directory, comment, encoding, ascii_row_count=0):
    lines = [
        "student,question,points,comment",
        *["bo,question_ripples,1,Check the sign"] * ascii_row_count,
        f'ada,question_ripples,1,"{comment}"'
        if "," in comment
        else f"ada,question_ripples,1,{comment}",
    ]
    path = directory / "marks.csv"
    path.write_bytes("\r\n".join([*lines, ""]).encode(encoding))
    return read_csv_table(path).rows[-1][-1]


@pytest.mark.parametrize("ascii_row_count", [0, 30])
def test_read_short_cp1252_comments(tmp_path, ascii_row_count):
    decoded = [
        read_last_comment(tmp_path, comment, "cp1252", ascii_row_count)
        for comment in WESTERN_COMMENTS
    ]
    assert decoded == WESTERN_COMMENTS


@pytest.mark.parametrize(("encoding", "comments"), COMMENTS_BY_CODE_PAGE.items())
def test_read_other_code_pages(tmp_path, encoding, comments):
    assert [read_last_comment(tmp_path, comment, encoding) for comment in comments] == comments


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_read_unicode_encodings(tmp_path, encoding):
    comments = sum(COMMENTS_BY_CODE_PAGE.values(), [*WESTERN_COMMENTS, "ASCII", "👍"])
    assert [read_last_comment(tmp_path, comment, encoding) for comment in comments] == comments
