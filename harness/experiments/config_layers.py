"""Resolves a run's settings from the budget, reader, data set, study and request."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.config.formatting import SettingValue, format_settings
from harness.config.resolution import ResolvedConfig, resolve_config
from harness.config.settings import get_recipe_layers
from harness.errors import UserError
from harness.experiments.request import Request
from harness.experiments.study import StudyConfig
from harness.inference.checkpoint_files import get_labeled_settings
from harness.plugins.discovery import ReaderPlugin

SettingsLayer = Mapping[str, object]


@dataclass(frozen=True)
class ConfigLayers:
    """The layers that a study's variants share. The last three are unset until data is opened."""

    request: Request
    study: StudyConfig
    dataset_settings: SettingsLayer = field(default_factory=dict)
    has_unanswerable_questions: bool = False  # in the training set
    tuned_settings_by_reader: Mapping[str, SettingsLayer] = field(default_factory=dict)

    def resolve_config(
        self,
        plugin: ReaderPlugin,
        variant_settings: SettingsLayer,
        fitted_settings: SettingsLayer | None = None,
    ) -> ResolvedConfig:
        """Returns the config of `plugin`, whose last layers are the variant's and `equalize`'s."""
        if conflicts := variant_settings.keys() & self.request.set.keys():
            raise UserError(
                f"--set {min(conflicts)}: the study {self.study.name} varies that setting itself"
            )
        return resolve_config(
            plugin.load_spec(),
            *self._get_recipe_layers(plugin),
            self.tuned_settings_by_reader.get(plugin.name, {}),
            self.study.set,
            self.request.set,
            variant_settings,
            fitted_settings or {},
        )

    def get_recipe_overrides(
        self, plugin: ReaderPlugin, config: ResolvedConfig
    ) -> dict[str, SettingValue]:
        """Returns the settings of `config` that differ from the recipe of `plugin`."""
        recipe_layers = self._get_recipe_layers(plugin)
        recipe = resolve_config(config.spec, *recipe_layers).to_dict()
        values = config.to_dict()
        if values["passes"] != recipe["passes"]:
            # Overriding `passes` also resets `min_steps`, which is then not an override itself.
            passes_layer = {"passes": values["passes"]}
            implied_config = resolve_config(config.spec, *recipe_layers, passes_layer)
            recipe["min_steps"] = implied_config.settings.min_steps
        labels = get_labeled_settings(config)
        return {name: labels[name] for name, value in values.items() if value != recipe[name]}

    def format_override_label(self, plugin: ReaderPlugin) -> str:
        """Returns what the request overrides for every variant, such as `tuned hidden=8`."""
        values = get_labeled_settings(self.resolve_config(plugin, {}))
        label = format_settings({name: values[name] for name in sorted(self.request.set)})
        return f"tuned {label}".strip() if self.request.tuned else label

    def _get_recipe_layers(self, plugin: ReaderPlugin) -> list[SettingsLayer]:
        reader_layers = get_recipe_layers(
            plugin.load_spec(),
            self.request.budget,
            has_unanswerable_questions=self.has_unanswerable_questions,
        )
        return [*reader_layers, self.dataset_settings]
