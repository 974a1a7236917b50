from demoreel.storage.lru_cache import LRUCache


def test_the_least_recently_used_goes_first_and_the_newest_always_stays():
    recent = LRUCache(4, len)
    for key in "abc":
        recent.put(key, b"12")
    assert recent.get("a") == b"12"
    assert recent.get_or_make("d", lambda: bytes(100)) == bytes(100)
    assert [key for key in "abcd" if key in recent] == ["a", "c", "d"]
    recent.put("e", b"1")
    assert [key for key in "abcde" if key in recent] == ["e"]
