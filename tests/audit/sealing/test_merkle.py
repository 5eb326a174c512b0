from hashlib import sha256

import pytest

from probewise.audit.sealing.merkle import MerkleTree, root_from


def as_in_the_rfc(leaves):
    if len(leaves) == 1:
        return sha256(b"\x00" + leaves[0]).digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\x01" + as_in_the_rfc(leaves[:split]) + as_in_the_rfc(leaves[split:])).digest()


@pytest.mark.parametrize("size", range(1, 20))
def test_the_root_is_the_rfcs_and_a_proof_holds_only_for_its_own_leaf_and_place(size):
    leaves = [bytes([n]) for n in range(size)]
    tree = MerkleTree(leaves)
    assert tree.root == as_in_the_rfc(leaves)
    for position, leaf in enumerate(leaves):
        path = tree.path(position)
        assert [at for at in range(size + 1) if root_from(leaf, at, size, path) == tree.root] == [
            position
        ]
        assert root_from(b"other", position, size, path) != tree.root
        assert root_from(leaf, position, size, [*path, tree.root]) is None
