"""From a table to time series, their windows and their forecasts."""
