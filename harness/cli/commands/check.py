"""`harness check`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument

from harness.cli.options import DeviceOption, JsonOption, SetOption, parse_key_value_pairs
from harness.cli.output import command_output
lazy from harness.config.resolution import resolve_config
lazy from harness.conformance.attention import SameWordAttention, measure_same_word_attention
lazy from harness.conformance.checks import CheckResult, run_reader_checks
lazy from harness.conformance.context import CheckContext
lazy from harness.plugins.discovery import resolve_reader_argument
lazy from harness.report.document import Table


def _build_check_table(results: list[tuple[str, CheckResult]]) -> Table:
    rows = []
    for reader_name, check_result in results:
        outcome = f"FAILED: {check_result.error_message}" if check_result.error_message else "ok"
        rows.append([reader_name, check_result.name, outcome])
    return Table(["Reader", "Check", "Result"], rows)


def _build_attention_table(measurements: dict[str, SameWordAttention | None]) -> Table:
    rows = []
    for reader_name, attention in measurements.items():
        if attention is None:
            rows.append([reader_name, "unknown: it publishes no attention", ""])
        else:
            weights = ", ".join(f"{weight:.0%}" for weight in attention.weights)
            rows.append([reader_name, weights, f"{attention.uniform_weight:.0%}"])
    return Table(["Reader", "Initial attention on the same word, by layer", "If uniform"], rows)


def check(
    reader: Annotated[str, Argument(help="A name, a .py file, several as a,b, or all.")],
    set_: SetOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Test that a reader satisfies the contract."""
    with command_output(as_json) as result:
        plugins, import_errors = resolve_reader_argument(reader)
        overrides = parse_key_value_pairs(set_, "--set")
        configs = {}
        for plugin in plugins:
            spec = plugin.load_spec()
            configs[plugin] = resolve_config(spec, spec.recipes.get("full", {}), overrides)

        results = []
        measurements = {}
        for plugin, config in configs.items():
            check_results = list(run_reader_checks(config, device, plugin.format_error))
            results += [(plugin.name, check_result) for check_result in check_results]
            if not check_results[0].error_message:  # its forward pass runs
                context = CheckContext.from_config(config, device)
                measurements[plugin.name] = measure_same_word_attention(context)
        results += [("", CheckResult("importing", message)) for message in import_errors]

        result.data = {
            "checks": [
                {
                    "reader": reader_name,
                    "check": check_result.name,
                    "passed": not check_result.error_message,
                    "cause": check_result.error_message,
                }
                for reader_name, check_result in results
            ],
            "same_word_attention": {
                reader_name: asdict(attention) if attention else None
                for reader_name, attention in measurements.items()
            },
        }
        result.blocks = [_build_check_table(results)]
        if measurements:
            result.blocks.append(_build_attention_table(measurements))
        result.failed = any(check_result.error_message for _, check_result in results)
