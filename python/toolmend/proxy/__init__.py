"""`toolmend proxy`: HTTP around shapes and plans. It translates nothing, and runs no tools."""

from toolmend.proxy._access import TOKEN_VARIABLE, Access
from toolmend.proxy._journal import Journal
from toolmend.proxy._server import make_app

__all__ = ["TOKEN_VARIABLE", "Access", "Journal", "make_app"]
