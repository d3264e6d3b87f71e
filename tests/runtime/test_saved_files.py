"""Files as people save them give what a clean file gives, or the cause. Punctuation stays text."""
import json
import os

import pytest

from support import host

pytestmark = [pytest.mark.agentbox]
BOM = b"\xef\xbb\xbf"


def reordered(value):
    if isinstance(value, dict):
        return {key: reordered(value[key]) for key in reversed(value)}
    return [reordered(item) for item in value] if isinstance(value, list) else value


def pretty(document):
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


SAVED = {
    "bom": lambda document: BOM + pretty(document).encode(),
    "crlf": lambda document: pretty(document).replace("\n", "\r\n").encode(),
    "cr": lambda document: pretty(document).replace("\n", "\r").encode(),
    "key order": lambda document: pretty(reordered(document)).encode(),
    "escapes": lambda document: json.dumps(document).replace("/", "\\/").encode(),
    "blanks": lambda document: f"\n\t {json.dumps(document, separators=(' ,', ' : '))} \n\n".encode(),
}
REFUSED = {
    "utf-16": (lambda document: pretty(document).encode("utf-16"), "UTF-8"),
    "utf-16 without a mark": (lambda document: pretty(document).encode("utf-16-le"), "UTF-8"),
    "utf-32": (lambda document: pretty(document).encode("utf-32"), "UTF-8"),
    "latin-1": (lambda document: pretty(document).encode("latin-1", "replace"), "UTF-8"),
    "a comma at the end": (lambda document: (pretty(document)[:-3] + ",\n}").encode(), "line "),
    "curly": (lambda document: pretty(document).replace('"', "“", 1).encode(), "2: a curly quote"),
}
PROFILE = {"extends": "strict", "memory": "100MiB", "pids": 77, "allow-mounts": ["/srv/café 😀/a,b"]}
TEXTS = pytest.mark.parametrize("text", [
    "two words", "café 😀", "a,ro,upperdir=b", "a:b", "\"a\" 'b'", "a\nb", "a\\040\\",
    "%s%n$HOME*"], ids=ascii)


@pytest.fixture
def config(bundle):
    bundle.process["env"].append("GREETING=héllo 😀")
    return bundle.annotate({"café": "crème", "agentbox.pids": "55"}).shell("echo $GREETING").config


@pytest.fixture
def profile(workspace):
    return workspace.directory() / "my profile.json"


def explained(runtime, bundle):
    return json.loads(runtime("explain", "--bundle", bundle.save(), "--config").ok())


@pytest.mark.parametrize("way", SAVED)
def test_a_config(hardened, bundle, config, way):
    clean = explained(hardened, bundle)
    bundle.text = SAVED[way](config)
    assert explained(hardened, bundle) == clean
    assert hardened.run(bundle).ok() == "héllo 😀\n"


@pytest.mark.parametrize("way", SAVED)
def test_a_profile(hardened, profile, way):
    shown = []
    for text in (json.dumps(PROFILE).encode(), SAVED[way](PROFILE)):
        profile.write_bytes(text)
        shown.append(json.loads(hardened("profile", "show", "--json", profile).ok()))
    assert shown[0] == shown[1] and shown[1]["allow-mounts"] == PROFILE["allow-mounts"]


@pytest.mark.parametrize("way", REFUSED)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(hardened, bundle, config, profile, way):
    save, cause = REFUSED[way]
    profile.write_bytes(save(PROFILE))
    message = hardened.using(profile=str(profile)).refusal(bundle)
    assert profile.name in message and cause in message
    bundle.text = save(config)
    message = hardened.refusal(bundle)
    assert "config.json" in message and cause in message


def move(bundle, path):
    bundle.path, bundle.rootfs = bundle.path.rename(path), path / "rootfs"


@TEXTS
def test_text_in_the_hosts_paths(either, bundle, workspace, text):
    """The bundle, a volume, the state root and the log."""
    place = workspace.path / text
    (place / "volume").mkdir(parents=True)
    (place / "volume/file").write_text("volume\n")
    move(bundle, place / "bundle")
    bundle.write("/root/file", "home\n")
    bundle.bind(place / "volume", "/volume").hook("createRuntime", 'cat >"$OUT"', env=[f"OUT={place}/hook"])
    runtime = either.using(root=place / "state")
    runtime = runtime.with_flags("--log", place / "log", "--log-format", "json", "--debug")
    container = runtime.start(bundle)
    assert container.shell("cat /volume/file ~/file; touch /volume/new ~/new") == "volume\nhome\n"
    for state in (container.state(), json.loads((place / "hook").read_text())):
        assert state["bundle"] == str(bundle.path)
    assert len(runtime("list").ok().splitlines()) == 2
    container.delete()
    assert all(json.loads(line)["msg"] for line in (place / "log").read_text().splitlines())


@TEXTS
def test_text_in_the_containers_paths(either, bundle, workspace, text):
    """HOME, the working directory, a destination and a masked path."""
    bundle.write(f"/home/{text}/file", "home\n")
    bundle.write(f"/masked/{text}", "secret\n")
    bundle.bind(workspace.directory(file="volume\n"), f"/mnt/{text}")
    bundle.linux["maskedPaths"].append(f"/masked/{text}")
    bundle.process.update(cwd=f"/mnt/{text}", env=["PATH=/bin", f"HOME=/home/{text}"])
    bundle.shell('cat file "$HOME/file" /masked/*; touch "$HOME/new"; echo "$HOME"')
    assert either.run(bundle).ok() == f"volume\nhome\n/home/{text}\n"


@TEXTS
def test_text_in_annotations(hardened, bundle, text):
    annotations = {text: text, f"com.example.{text}": f'", "agentbox.network": "engine{text}'}
    container = hardened.start(bundle.annotate(annotations))
    assert container.state()["annotations"] == annotations
    assert json.loads(hardened("list", "--format", "json").ok())[0]["annotations"] == annotations
    assert container.facts().interfaces == ["lo"]


@TEXTS
def test_text_in_an_id_is_refused_in_one_line(hardened, bundle, workspace, text):
    log = workspace.new_path("log")
    logging = hardened.with_flags("--log", log, "--log-format", "json")
    assert "ID" in logging("create", "--bundle", bundle.save(), text).error()
    assert [json.loads(line)["level"] for line in log.read_text().splitlines()] == ["error"]


def test_a_bundle_whose_path_is_not_utf_8(hardened, bundle, workspace):
    move(bundle, workspace.path / os.fsdecode(b"caf\xe9"))
    container = hardened.start(bundle)
    assert container.state()["bundle"].endswith("caf\ufffd") and container.shell("echo ran") == "ran\n"


def test_install_refuses_a_path_that_a_configuration_cannot_hold(hardened, workspace):
    place = workspace.path / os.fsdecode(b"caf\xe9")
    place.mkdir()
    moved = hardened.using(binary=host.copy_runtime(place))
    assert "not UTF-8" in moved("install", "containerd", "--dry-run").error()
