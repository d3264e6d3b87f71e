"""create, start, state, kill and delete."""


def test_a_container_is_created_then_running_then_stopped(runtime, bundle):
    container = runtime.create(bundle)
    assert (container.status, container.out) == ("created", "")
    container.start().expect("ready")
    assert container.status == "running"
    assert container.facts().hostname == "box"
    container.kill("TERM")
    assert container.wait() == 0
    assert container.status == "stopped"
