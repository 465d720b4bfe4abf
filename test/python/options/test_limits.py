"""Input past a limit of docs/limits.md is refused by name, and input just within it is read."""

import json
import struct
import subprocess
import time

import pytest

import fp8opt
from fp8opt import _host_state, _runtime

T = "tensor<16x16xf32>"
DOT = f'%y = "stablehlo.dot"(%x, %w) : ({T}, {T}) -> {T}'


def run(module, options=""):
    command = [_runtime.compiler_path(), "-", f"--fp8-pipeline={options}", "-o", "/dev/null"]
    # Without the limits, most of these would take hours.
    return subprocess.run(command, input=module, capture_output=True, text=True, timeout=120)


def assert_refused(message, module, options=""):
    done = run(module, options)
    assert done.returncode == 1 and message in done.stderr, done.stderr[:1000]


def main(body="", attributes="", argument=T):
    head = f"func.func @main(%w: {T}, %x: {argument}) attributes {{{attributes}}}"
    return f"{head} {{\n{body}\nreturn\n}}\n"


def nest(depth, body=""):
    return '"chlo.wrap"() ({\n' * depth + body + '\n"chlo.end"() : () -> ()\n}) : () -> ()' * depth


def chain(length, link="callsite(#l{0} at #l0)"):
    links = (f"#l{i + 1} = loc({link.format(i)})\n" for i in range(length))
    return '#l0 = loc("a")\n' + "".join(links) + main(f"{DOT} loc(#l{length})")


def functions(count, body):
    """@f0 to @f<count>, each of which has `body`, with the next one's name in it."""
    each = (
        f"func.func private @f{i}() {{\n{body(f'@f{i + 1}')}\nreturn\n}}\n" for i in range(count)
    )
    return "".join(each) + f"func.func private @f{count}() {{\nreturn\n}}\n"


def call(name):
    return f"func.call {name}() : () -> ()\n"


BRACKETS, DEEP = "brackets to nest at most 1024 deep", "calls and regions to nest at most 500 deep"
SIZES = "at most 64 axes and 2^48 elements"
MODULES = {
    "regions": (BRACKETS, main(nest(20_000))),
    "lists": (BRACKETS, main(attributes='a = "\\"]", b = ' + "[" * 100_000)),
    "types": (BRACKETS, main(argument="tuple<() -> " * 100_000)),
    "aliases": ("aliases to nest at most 4096 deep", chain(3000)),
    "doubling aliases": ("an alias to expand to", chain(60, "callsite(#l{0} at #l{0})")),
    "doubling calls": ("20000000 ops", main(call("@f0")) + functions(60, lambda f: 2 * call(f))),
    "calls": (DEEP, main(call("@f0")) + functions(600, call)),
    "calls met from the inside": (
        DEEP,
        main(call("@f300") + call("@f0")) + functions(600, call),
    ),
    "regions in calls": (DEEP, main(call("@f0")) + functions(6, lambda f: nest(100, call(f)))),
    "elements": (SIZES, main(argument=f"tensor<{2**32}x{2**32}xf32>")),
    "axes": (SIZES, main(argument=f"tensor<{'1x' * 65}f32>")),
    "report": (
        "'fp8.report' is nested too deeply",
        f'module attributes {{fp8.report = "{"[" * 100_000}"}} {{}}',
    ),
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_past_a_limit(name):
    assert_refused(*MODULES[name])


def test_a_module_just_within_them():
    lists = "a = " + "[" * 1020 + "]" * 1020 + ', b = "' + "(" * 2000 + '"'
    for module in main(nest(490), lists), chain(2040), main(call("@f0")) + functions(490, call):
        done = run(module)
        assert done.returncode == 0, done.stderr[:1000]


def test_a_long_chain_of_ops_needs_no_deep_stack():
    ops = [f'%{i + 1} = "stablehlo.negate"(%{i}) : ({T}) -> {T}' for i in range(20_000)]
    first, last = DOT.replace("%y", "%0"), DOT.replace("%x", f"%{len(ops)}")
    body = "\n".join([first, *ops, last, f'"chlo.use"(%y) : ({T}) -> ()'])
    done = run(main(body), "weights=0")
    assert done.returncode == 0, done.stderr[:1000]


def test_a_number_of_many_digits():
    assert_refused("at most 256 characters", main(), f"amax-epsilon=0.{'1' * 100_000}")


def test_a_state_for_each_of_too_many_ranks():
    whole = "#sdy.sharding_per_value<[<@mesh, [{}, {}]>, <@mesh, [{}, {}]>]>"
    layers = [DOT.replace("%y", f"%y{i + 1}").replace("%x, %w", f"%y{i}, %a") for i in range(4)]
    body = f"""
        "sdy.manual_computation"(%w, %x) <{{in_shardings = {whole},
            manual_axes = #sdy<manual_axes{{"all"}}>}}> ({{
        ^bb0(%a: {T}, %y0: {T}):
          {" ".join(layers)}
          "chlo.use"(%y4) : ({T}) -> ()
          "sdy.return"() : () -> ()
        }}) : ({T}, {T}) -> ()"""
    mesh = f'"sdy.mesh"() <{{mesh = #sdy.mesh<["all"={2**20}]>, sym_name = "mesh"}}> : () -> ()\n'
    options = "recipe=delayed calibrate reduce-amax=off weights=0"
    assert_refused("at most 4194304 scaling states", mesh + main(body), options)


def layout(sites, length=1):
    slots = [{"site": site, "tensor": "input", "format": "e4m3"} for site in sites]
    groups = [{"history_len": length, "slots": slots}]
    return json.dumps({"version": 1, "updates": True, "groups": groups})


def test_a_state_that_is_too_large_is_not_allocated():
    with pytest.raises(fp8opt.Error, match="'history_len' is not an integer from 1 to 1048576"):
        _host_state.HostState.create(layout("a", 2**20 + 1))
    with pytest.raises(fp8opt.Error, match="more than 2147483648 entries"):
        _host_state.HostState.create(layout(map(str, range(2049)), 2**20))


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (struct.pack("<Q", 2) + b"{}", "is not a state file"),
        (struct.pack("<Q", 2**39) + b"{", "the limit is 2147483648"),
    ],
)
def test_a_huge_file_of_another_kind_is_not_read(tmp_path, start, message):
    path = tmp_path / "weights.safetensors"
    with path.open("wb") as file:
        file.write(start)
        file.truncate(2**40)  # A hole, which takes no space.
    with pytest.raises(fp8opt.Error, match=message):
        _host_state.read_file(path)
    path.unlink()


@pytest.mark.exhaustive
def test_a_state_for_every_expert_of_a_large_model(tmp_path):
    start = time.process_time()
    sites = [f"layers/{i}/experts/w[{j}]" for i in range(400) for j in range(256)]
    saved = _host_state.Layout.of(layout(sites))
    _host_state.write_file(tmp_path / "state", saved, saved.zeros())
    graph = _host_state.Layout.of(layout(f"model/{site}" for site in sites))
    assert graph.match(_host_state.read_file(tmp_path / "state")[0]) == saved.slots
    # It takes seconds. With time that grew quadratically, it would take many minutes.
    assert time.process_time() - start < 60
