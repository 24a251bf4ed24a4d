"""Setting values, and their text on the command line."""

SettingValue = bool | int | float | str | None


def format_setting_value(value: SettingValue) -> str:
    """A setting's value as `--set` takes it."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def format_settings(settings: dict[str, SettingValue]) -> str:
    return " ".join(f"{name}={format_setting_value(value)}" for name, value in settings.items())
