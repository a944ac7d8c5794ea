"""Process order and identification, with no data."""
