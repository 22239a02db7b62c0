"""The fields of EnergyPlus weather files, which have no row of names and a sentinel for each."""

import numpy as np

from ...tables.schema import ColumnRole
from ...tables.structure import TypedColumns

_SENTINELS = {
    "year": None,
    "month": None,
    "day": None,
    "hour": None,
    "minute": None,
    "source_flags": None,
    "dry_bulb": 99.9,
    "dew_point": 99.9,
    "relative_humidity": 999,
    "pressure": 999_999,
    "extraterrestrial_horizontal_radiation": 9999,
    "extraterrestrial_normal_radiation": 9999,
    "horizontal_infrared_radiation": 9999,
    "global_horizontal_radiation": 9999,
    "direct_normal_radiation": 9999,
    "diffuse_horizontal_radiation": 9999,
    "global_horizontal_illuminance": 999_999,
    "direct_normal_illuminance": 999_999,
    "diffuse_horizontal_illuminance": 999_999,
    "zenith_luminance": 9999,
    "wind_direction": 999,
    "wind_speed": 999,
    "total_sky_cover": 99,
    "opaque_sky_cover": 99,
    "visibility": 9999,
    "ceiling_height": 99_999,
    "weather_observation": None,
    "weather_codes": None,
    "precipitable_water": 999,
    "aerosol_optical_depth": 0.999,
    "snow_depth": 999,
    "days_since_snowfall": 99,
    "albedo": 999,
    "precipitation_depth": 999,
    "precipitation_duration": 99,
}
"""The fields in order, by the data dictionary in EnergyPlus's Auxiliary Programs manual."""
EPW_NAMES = tuple(_SENTINELS)
_CODE_FIELDS = ("weather_observation", "weather_codes")
MIN_FIELD_COUNT = 32
"""Older files lack the last three fields."""


def is_epw(content: bytes, width: int) -> bool:
    """Return whether `content`, whose data rows have `width` cells, is a weather file."""
    return content.startswith(b"LOCATION,") and MIN_FIELD_COUNT <= width <= len(EPW_NAMES)


def mask_epw_sentinels(columns: TypedColumns) -> None:
    """Turn each field's own sentinel into gaps, and protect the fields of codes."""
    for column, values in columns.numbers.items():
        name = EPW_NAMES[column]
        sentinel = _SENTINELS[name]
        if name in _CODE_FIELDS:
            columns.read_only[column] = ColumnRole.FLAG
        elif sentinel and (is_sentinel := values == sentinel).any():
            columns.gaps[column] |= is_sentinel
            values[is_sentinel] = np.nan
            columns.sentinels.add(sentinel)
