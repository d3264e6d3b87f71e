"""`box code`: cells in an interpreter that stays."""
import base64
import importlib.util
import json
import shutil
import signal
import subprocess

import pytest

pytestmark = pytest.mark.agentbox
needs_node = pytest.mark.skipif(not shutil.which("node", path="/usr/local/bin:/usr/bin"), reason="needs node")

SET = {"python": "x = 6", "javascript": "const x = 6", "bash": "x=6"}
SHOW = {"python": "print(x * 7)", "javascript": "console.log(x * 7)", "bash": "echo $((x * 7))"}
SPIN = {"python": "print('ready')\nwhile True: pass", "javascript": "console.log('ready'); for (;;);",
        "bash": "set -e; f() { while :; do :; done; }; g() { f; echo late; }; echo ready; g; echo late"}
EXIT = {"python": "import os; os._exit(3)", "javascript": "process.exit(3)", "bash": "exit 3"}


class Cells:
    def __init__(self, box, language="python"):
        self.box, self.language = box, language

    def spawn(self, code, *flags, **options):
        return self.box.spawn("code", "--language", self.language, *flags, input=code, **options)

    def __call__(self, code, *flags, **options):
        return self.spawn(code, *flags, **options).wait()

    def report(self, code, *flags):
        result = self(code, "--json", *flags)
        report = json.loads(result.out)
        assert (result.code, result.err) == (report["exit_code"], "")
        return report


def warnings(report):
    return [warning["kind"] for warning in report["warnings"]]


@pytest.fixture
def python(boxes):
    return Cells(boxes.new())


@pytest.mark.parametrize("language", ["python", pytest.param("javascript", marks=needs_node), "bash"])
def test_variables_outlive_limits_and_interrupts_but_not_the_interpreter(boxes, language):
    cells = Cells(boxes.new(), language)
    assert cells(SET[language]).ok() == ""
    report = cells.report(SPIN[language], "--timeout", "500ms")
    assert (report["exit_code"], report["error_type"], report["signal"]) == (124, "TIMEOUT", None)
    assert (report["stdout"], warnings(report)) == ("ready\n", [])
    call = cells.spawn(SPIN[language])
    call.expect("ready\n")
    call.process.send_signal(signal.SIGINT)
    assert (call.wait().code, call.out) == (-signal.SIGINT, "ready\n")
    assert cells(SHOW[language]).ok() == "42\n"

    report = cells.report(EXIT[language])
    assert (report["exit_code"], warnings(report)) == (3, ["variables-lost"])
    assert cells(f"{SET[language]}\n{SHOW[language]}").ok() == "42\n"


def test_the_report_is_that_of_exec_with_results_and_exception(python):
    report = python.report("import sys; print('out'); print('err', file=sys.stderr); 'a\\0' * 2")
    assert [*report] == [*python.box.report("true"), "results", "exception"]
    assert (report["stdout"], report["stderr"], report["exception"]) == ("out\n", "err\n", None)
    assert report["results"] == [{"text/plain": repr("a\0" * 2)}]
    assert python("print('out')\n6 * 7").ok() == "out\n42\n"

    report = python.report("def f():\n    raise ValueError('\\0\\ud800')\nf()")
    exception = report["exception"]
    assert (report["exit_code"], exception["name"], exception["value"]) == (1, "ValueError", "\0\\ud800")
    assert [line for line in exception["traceback"].splitlines() if "File" in line] == [
        '  File "<cell 3>", line 3, in <module>', '  File "<cell 3>", line 2, in f']
    result = python("1 +* 2")
    assert (result.code, result.err.splitlines()[0]) == (1, '  File "<cell 4>", line 1')
    assert python("sys.exit(4)").code == 4
    assert python("import asyncio\nawait asyncio.sleep(0, f.__name__)").ok() == "'f'\n"


def test_python_cells_run_as_a_script_would(boxes):
    directory = boxes.workspace.new_path("checkout")
    directory.mkdir()
    (directory / "json.py").write_text("raise SystemExit('this is not the library')")
    (directory / "mine.py").write_text("value = 5")
    python = Cells(boxes.new("-w", directory))
    assert python("import mine, sys; mine.value, sys.stdin.read(), __name__").ok() == "(5, '', '__main__')\n"
    assert python("import pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A()))) is A").ok() == "True\n"
    assert python("import os\nif os.fork(): os.wait(); print('parent')").ok() == "parent\n"
    assert python("os.system('ls /proc/self/fd >/dev/stdout')").ok().split() == [*"0123", "0"]
    assert python(f"len('{'x' * 300_000}')").ok() == "300000\n"


@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["matplotlib", "pandas"])),
                    reason="needs matplotlib and pandas")
def test_plots_tables_and_other_forms(python):
    report = python.report("import matplotlib.pyplot as plt, pandas\n"
                           "plt.plot([1, 2]); plt.show(); plt.plot([2, 1])\n"
                           "pandas.DataFrame({'price': [3]})")
    shown, table, left_open = report["results"]
    assert "<th>price</th>" in table["text/html"] and "price" in table["text/plain"]
    assert shown != left_open
    for plot in shown, left_open:
        assert base64.b64decode(plot["image/png"]).startswith(b"\x89PNG")
    result = python("plt.figure()")
    assert (result.code, result.out[:7]) == (0, "<Figure") and "1 plot was left out" in result.err
    assert python.report("class A:\n"
                         "    def __repr__(self): return 'a'\n"
                         "    def _repr_json_(self): return {'b': 1}\n"
                         "    def _repr_mimebundle_(self, **_): return {'text/x-c': 'c', 'bad': 'd'}, {}\n"
                         "A()")["results"] == [
        {"text/plain": "a", "application/json": '{"b": 1}', "text/x-c": "c"}]


@needs_node
def test_javascript_awaits_imports_and_declares_again(boxes):
    node = Cells(boxes.new(), "javascript")
    assert node("const a = 1; let b = 2").ok() == ""
    assert node("const a = await Promise.resolve(3); let b = 4; ({ c: a * b })").ok() == "{ c: 12 }\n"
    assert node("[(await import('node:path')).sep, 'import(a)', { import(a) { return a } }.import(1)]"
                ).ok() == "[ '/', 'import(a)', 1 ]\n"
    assert node("const fs = require('fs'); fs.readFileSync(0).length").ok() == "0\n"
    assert node.report("function f() { throw new TypeError('no') }\nawait 1; f()")["exception"] == {
        "name": "TypeError", "value": "no",
        "traceback": "TypeError: no\n    at f (<cell-5>:1:22)\n    at <cell-5>:2:10\n"}
    assert node("process.stdout.write('x'.repeat(300000)); undefined").ok() == "x" * 300_000
    report = node.report("setTimeout(f); await new Promise(() => {})", "--timeout", "500ms")
    assert (report["exception"]["name"], report["stderr"][:13]) == ("Interrupted", "TypeError: no")
    assert node("a").ok() == "3\n"


def test_bash_keeps_its_directory_and_environment(boxes):
    bash = Cells(boxes.new(), "bash")
    assert bash("cd /tmp; export A=1; declare -a b=(2 3); f() { echo f; }; exec 3>file; cat").ok() == ""
    assert bash("pwd; printenv A; f >&3; cat file; echo ${b[1]} >/dev/stdout").ok() == "/tmp\n1\nf\n3\n"
    assert [bash(code).code for code in ("(exit 7)", "if", "break", "return 4", "set -ux")] == [7, 2, 0, 4, 0]
    report = bash.report("echo $A")
    assert [report[key] for key in ("stdout", "stderr", "results", "exception")] == [
        "1\n", "++ echo 1\n", [], None]


def test_a_cell_that_ignores_its_interrupt_is_killed(python):
    stubborn = "import signal; signal.signal(2, lambda *_: print('ignored'))\n" + SPIN["python"]
    call = python.spawn(stubborn)
    for awaited in "ready\n", "ignored\n":
        call.expect(awaited)
        call.process.send_signal(signal.SIGINT)
    assert call.wait().code == 137 and "variables are gone" in call.err
    python("pass").ok()
    report = python.report(stubborn, "--timeout", "500ms")
    assert (report["exit_code"], report["signal"], warnings(report)) == (124, "SIGKILL", ["variables-lost"])
    assert python("1").ok() == "1\n"


@pytest.mark.parametrize("way", ["stop", "kill", "client"])
def test_an_interpreter_that_ends_between_cells_is_reported_once(python, way):
    pid = python("import os; x = 1; os.getpid()").ok().strip()
    if way == "stop":
        python.box("stop").ok()
    elif way == "kill":
        python.box.shell(f"kill -9 {pid}; while kill -0 {pid}; do :; done 2>/dev/null").ok()
    else:
        call = python.spawn(SPIN["python"])
        call.expect("ready\n")
        call.process.kill()
        call.wait()
    report = python.report("'x' in globals()")
    assert (report["results"], warnings(report)) == ([{"text/plain": "False"}], ["variables-lost"])
    assert python("1").ok() == "1\n"


def test_cells_take_turns(python):
    python("import time; n = 0").ok()
    calls = [python.spawn("m = n; time.sleep(0.02); n = m + 1; n") for _ in range(4)]
    assert sorted(call.wait().ok() for call in calls) == ["1\n", "2\n", "3\n", "4\n"]


def test_output_and_results_are_bounded(boxes):
    python = Cells(boxes.new("--max-output", "4KiB"))
    report = python.report("print('o' * 200_000)\n"
                           "class A:\n"
                           "    def __repr__(self): return 'r' * 200_000\n"
                           "    def _repr_html_(self): return 'h' * 200_000\n"
                           "A()")
    assert (report["truncated"], len(report["stdout"]), report["stdout_bytes"]) == (True, 4096, 200_001)
    (result,) = report["results"]
    assert [*result] == ["text/plain"] and 3900 < len(result["text/plain"]) <= 4096
    assert len(python.report("raise OSError('e' * 200_000)")["exception"]["value"]) == 4096
    assert "max-output" in python("A()").err


def test_a_reader_that_goes_interrupts_the_cell(python):
    call = python.spawn("x = 1\nwhile True: print('line')", stdout=subprocess.PIPE)
    assert call.process.stdout.readline() == b"line\n"
    call.process.stdout.close()
    assert call.wait().code == 128 + signal.SIGINT
    assert python("x").ok() == "1\n"


def test_a_cell_that_tampers_with_its_channels_harms_only_itself(boxes):
    python = Cells(boxes.new("--userns", "host"))  # with ids of its own, it would not own them
    python("import os\nfor fd in 1, 2, 3, 4: os.fchmod(fd, 0)").ok()
    assert python("1").ok() == "1\n"
    report = python.report("os.write(4, b'nonsense\\n')\nwhile True: pass")
    assert warnings(report) == ["variables-lost"] and "malformed" in report["warnings"][0]["text"]
    assert python("2").ok() == "2\n"


def test_what_cannot_run_is_one_clear_line(boxes):
    box = boxes.new("-e", "PATH=/nowhere")
    for _ in range(2):
        result = Cells(box)("1")
        assert result.code == 127 and '"python3": executable file not found' in result.error()
    assert "python, javascript or bash" in Cells(box, "ruby")("1").error()
    assert "no NUL" in Cells(box)("a\0b").error()
    with open("/dev/zero") as endless:
        assert "16 MiB" in box("code", stdin=endless).error()
    report = json.loads(boxes("code", "absent", "--json", input="1").out)
    assert (report["exit_code"], report["results"], report["exception"]) == (125, [], None)
