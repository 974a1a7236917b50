from demoreel.storage.lru_cache import LRUCache


def test_the_least_recently_used_goes_first_and_the_newest_always_stays():
    cache = LRUCache(6, len)
    for key in "abc":
        cache.put(key, b"12")
    assert cache.get("a") == b"12"
    cache.put("d", b"12")
    assert [key for key in "abcd" if key in cache] == ["a", "c", "d"]
    assert cache.get_or_make("e", lambda: bytes(100)) == bytes(100)
    assert [key for key in "abcde" if key in cache] == ["e"]
    cache.put("f", b"1")
    assert [key for key in "abcdef" if key in cache] == ["f"]
