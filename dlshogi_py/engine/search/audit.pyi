from dlshogi_py.engine.search.search import Search

def check_tree(search: Search, pruned: bool) -> None:
    """Raises AssertionError, naming the rule that is broken. No thread may be searching.

    Unless the tree may have been `pruned`, a node's visits must be exactly its children's and one.
    """

def restart_lock_timers(search: Search) -> dict[str, float]:
    """Seconds that each kind of lock was held since the last call. No thread may be searching."""
