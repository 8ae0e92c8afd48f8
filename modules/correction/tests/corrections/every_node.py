"""A file with every kind of node, checked and written by correctionlib's schema."""

import json
import random
import re
import warnings
from collections.abc import Iterator
from typing import Any

from correctionlib import schemav2

Node = Any

TYPES = {"x": "real", "shift": "string", "n": "int", "y": "real"}
OPERATORS = ["||", "&&", "==", "!=", ">", "<", ">=", "<=", "-", "+", "/", "*", "^"]
TRIGONOMETRIC = ["cos", "sin", "tan", "acos", "asin", "atan", "cosh", "sinh", "tanh"]
FUNCTIONS = ["log", "log10", "exp", "sqrt", "abs", *TRIGONOMETRIC]
LEAVES = ["x", "y", "x[1]", "[0]", "[1]", "2", "3.", "0.7", "15e-1", "0"]
ACTIVATIONS = ["linear", "softmax", "abs", "elu", "rectified", "sigmoid", "hard_sigmoid", "tanh"]
# Each of these is replaced by a number with more digits than Python writes.
LONG = 777.125
UNIFORM = {"n": 7, "low": -2.1, "high": 2.8}


def numbers(count: int) -> list[float]:
    return [random.uniform(-2, 2) for _ in range(count)]


def long_number(_: object) -> str:
    whole = random.randrange(10 ** random.choice([0, 1, 5, 16, 19, 20, 25]))
    decimals = "".join(random.choices("0123456789", k=random.randint(1, 30)))
    sign, zeros = random.choice(["", "-"]), random.choice(["", "000"])
    return f"{sign}{whole}.{zeros}{decimals}{random.choice(['', 'e-7', 'E+30'])}"


def formula(expression: str, variables: tuple[str, ...] = ("y", "x")) -> Node:
    node = {"nodetype": "formula", "parser": "TFormula", "expression": expression}
    return {**node, "variables": variables, "parameters": numbers(2)}


def expression(depth: int) -> str:
    """Mostly without brackets, so that precedence decides."""

    def atom() -> str:
        sign = random.choice(["", "", "-"])
        if depth == 0 or random.random() < 0.6:
            return sign + random.choice(LEAVES)
        if random.random() < 0.3:
            name = random.choice(["atan2", "pow", "max", "min"])
            return f"{sign}{name}({expression(depth - 1)}, {expression(depth - 1)})"
        return f"{sign}{random.choice([*FUNCTIONS, '', '', ''])}({expression(depth - 1)})"

    operators = random.choices(OPERATORS, [1] * 8 + [4] * 5, k=random.randrange(4))
    return atom() + "".join(random.choice(["", " "]) + operator + atom() for operator in operators)


def binning(name: str, edges: Node, content: list[Node], flow: Node) -> Node:
    return {"nodetype": "binning", "input": name, "edges": edges, "content": content, "flow": flow}


def category(name: str, entries: dict[Any, Node], default: Node = None) -> Node:
    content = [{"key": key, "value": value} for key, value in entries.items()]
    return {"nodetype": "category", "input": name, "content": content, "default": default}


def transform(name: str, rule: Node, content: Node) -> Node:
    return {"nodetype": "transform", "input": name, "rule": rule, "content": content}


def network(activation: Node) -> Node:
    def affine(inputs: int, outputs: int) -> Node:
        return {"weights": numbers(inputs * outputs), "bias": numbers(outputs)}

    highway = {"t": affine(3, 3), "carry": affine(3, 3)}
    layers = [
        {"architecture": "normalization", "weights": numbers(2), "bias": numbers(2)},
        {"architecture": "maxout", "sublayers": [affine(2, 3), affine(2, 3)]},
        {"architecture": "highway", "components": highway, "activation": "tanh"},
        {"architecture": "dense", "weights": [], "bias": [], "activation": "linear"},
        {"architecture": "dense", **affine(3, 2), "activation": activation},
    ]
    inputs = [{"name": name, "offset": 0.3, "scale": 0.8} for name in "yx"]
    node = {
        "nodetype": "lwtnn",
        "opaque": {"inputs": inputs, "layers": layers, "outputs": ["a", "b"]},
        "finalizer": formula("x + [1] * y", ("b", "a")),
    }
    return transform("x", formula("sin(min(9, y))"), transform("y", formula("atan(x)"), node))


def trees() -> Iterator[Node]:
    for flow in ["clamp", "error", "wrap", 9.5, formula("x * y")]:
        edges = sorted(numbers(6))
        yield binning("x", edges, numbers(5), flow)
        yield binning("x", UNIFORM, numbers(7), flow)
        yield binning("n", [-2.0, 0.0, 1.0, 4.0], numbers(3), flow)
        grid = {"inputs": ["y", "x", "n"], "edges": [edges, UNIFORM, [-3.0, 1.0, 5.0]]}
        yield {"nodetype": "multibinning", **grid, "content": numbers(70), "flow": flow}
    yield binning("x", ["-inf", 0.0, "+inf"], [1.0, 2.0], "error")
    # Numbers of every length and size, which the package does not round to the nearest double.
    sizes = [random.random() * 10.0 ** random.randint(-320, 300) for _ in range(100)]
    yield category("n", dict(enumerate(sizes + [value / 1e3 for value in numbers(50)])))
    yield from (category("n", dict.fromkeys(range(100), LONG)) for _ in range(3))
    for default in [None, formula("x")]:
        by_number = category("n", {5: 1.5, -1: 2.5, 0: category("shift", {"rare": 3.0})}, default)
        yield category("shift", {"up": by_number, "": 4.0, "down": formula("y")}, default)
        yield transform("n", formula("x * 2"), by_number)
    references = [{"nodetype": "formularef", "index": i, "parameters": numbers(2)} for i in (1, 0)]
    yield binning("y", [0.0, 1.0, 2.0], references, "clamp")
    # What a rule rewrites for itself is not seen after it.
    yield transform("x", transform("y", formula("x + 1"), formula("x * y")), formula("x - y"))
    for distribution in ["stdflat", "stdnormal", "normal"]:
        for inputs in [["x"], ["n", "y", "x", "n", "y"]]:
            yield {"nodetype": "hashprng", "inputs": inputs, "distribution": distribution}
    yield from (formula(f"{name}(x)") for name in [*FUNCTIONS, "erf", "asinh", "acosh", "atanh"])
    yield from (formula(text) for text in ["-x^2", "-2^2", "2^-x^y", "x-2^2", "x<y<1", "x/y/2"])
    yield from (formula(expression(2)) for _ in range(150))
    yield from (network(name) for name in ACTIVATIONS)
    yield from (network(f"{name}_legacy") for name in ACTIVATIONS[4:])
    yield from (network({"function": f, "alpha": 0.3}) for f in ["elu", "leakyrelu", "swish"])


def signature(name: str, inputs: list[str]) -> Node:
    variables = [{"name": name, "type": TYPES[name]} for name in inputs]
    return {"name": name, "inputs": variables, "output": {"name": "result", "type": "real"}}


def text() -> str:
    generic = [formula("[0] + [1] * x"), formula("[1] / y")]
    corrections = [
        {**signature(f"tree{at}", list(TYPES)), "generic_formulas": generic, "data": data}
        for at, data in enumerate(trees())
    ]
    members = [
        (["x"], binning("x", [-9.0, 0.5, 9.0], [0.9, 1.2], "error")),
        (["y", "shift", "x"], category("shift", {"up": formula("1 + x / y"), "down": 0.5})),
        (["n", "y"], category("n", {1: formula("x", ("y",))}, 3.0)),
    ]
    stack = [f"member{at}" for at in range(len(members))]
    for name, (inputs, data) in zip(stack, members, strict=True):
        corrections.append({**signature(name, inputs), "data": data})
    compounds = [
        signature(f"compound {input_op} {output_op}", list(TYPES))
        | {"inputs_update": ["y", "x"], "input_op": input_op, "output_op": output_op}
        | {"stack": stack + stack[:1]}
        for input_op in "+*/"
        for output_op in [*"+*/", "last"]
    ]
    warnings.simplefilter("ignore", DeprecationWarning)
    file = schemav2.CorrectionSet(
        schema_version=2,
        corrections=[{**correction, "version": 1} for correction in corrections],
        compound_corrections=compounds,
    )
    return re.sub(re.escape(str(LONG)), long_number, json.dumps(file.model_dump()))
