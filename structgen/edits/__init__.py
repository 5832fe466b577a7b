"""Changing what a model hears: edits of a corpus's sentences, and the account of each."""

from structgen.edits.account import Account, EditAccount, account_path, read_account
from structgen.edits.applying import Editing
from structgen.edits.edit import Edit
from structgen.edits.leaks import TestItems, refuse_test_items
from structgen.edits.reading import EditLike, read_edit, read_edits
from structgen.edits.writing import run_corpus, write_corpus

__all__ = [
    "Account",
    "Edit",
    "EditAccount",
    "EditLike",
    "Editing",
    "TestItems",
    "account_path",
    "read_account",
    "read_edit",
    "read_edits",
    "refuse_test_items",
    "run_corpus",
    "write_corpus",
]
