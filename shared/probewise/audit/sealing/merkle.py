"""The Merkle tree of RFC 6962, Section 2.1, and its inclusion proofs."""

from collections.abc import Iterable, Sequence
from hashlib import sha256


class MerkleTree:
    """A Merkle tree that is built level by level.

    A node without a sibling moves up unchanged, which gives the same tree as the RFC's split at the
    largest power of two.
    """

    def __init__(self, leaves: Iterable[bytes]) -> None:
        self._levels = [[_leaf(leaf) for leaf in leaves]]
        while len(level := self._levels[-1]) > 1:
            pairs = [_node(level[i], level[i + 1]) for i in range(0, len(level) - 1, 2)]
            self._levels.append(pairs + level[2 * len(pairs) :])

    @property
    def root(self) -> bytes:
        return self._levels[-1][0] if self._levels[0] else sha256().digest()

    def path(self, position: int) -> list[bytes]:
        siblings = ((level, (position >> height) ^ 1) for height, level in enumerate(self._levels))
        return [level[sibling] for level, sibling in siblings if sibling < len(level)]


def root_from(leaf: bytes, position: int, size: int, path: Sequence[bytes]) -> bytes | None:
    """Compute the root that an inclusion proof leads to.

    Return None if the proof does not fit a tree of this size.
    """
    if not 0 <= position < size:
        return None
    node, siblings = _leaf(leaf), list(path)
    while size > 1:
        if position ^ 1 < size:
            if not siblings:
                return None
            sibling = siblings.pop(0)
            node = _node(sibling, node) if position & 1 else _node(node, sibling)
        position, size = position >> 1, (size + 1) >> 1
    return None if siblings else node


def _leaf(content: bytes) -> bytes:
    return sha256(b"\x00" + content).digest()


def _node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()
