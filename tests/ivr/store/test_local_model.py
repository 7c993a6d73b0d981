from ivr.store.local_model import Fit


def test_a_fit_keeps_its_members_and_replaces_only_the_erased(bench, store):
    for account in "1234":
        bench.enrol(account)
    *spare, second, first = store.local_model.members(64)
    store.local_model.save("a model", Fit([first, second], 1.5))
    assert store.local_model.read("another model") is None
    assert store.local_model.read("a model") == Fit([second, first], 1.5)
    store.accounts.erase(first.name)
    assert store.local_model.read("a model") == Fit([second, spare[0]], 1.5)
    store.local_model.save("a model", None)
    assert store.local_model.read("a model") is None
