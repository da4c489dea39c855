"""Settings. Each is declared once, and is then a key of the TOML file, a keyword and a flag."""

from cnfmce._base.settings.loading import Settings, locations_of, make_settings, names_of
from cnfmce._base.settings.reading import Reading, Source
from cnfmce._base.settings.running import Policy, Resources
from cnfmce._base.settings.training import Recipe
