"""`toolmend proxy`: HTTP around shapes and plans. It translates nothing, and runs no tools."""

from toolmend.proxy._access import TOKEN_VARIABLE, Access
from toolmend.proxy._journal import Journal
from toolmend.proxy._server import Proxy

__all__ = ["TOKEN_VARIABLE", "Access", "Journal", "Proxy"]
