"""The errors of a model of a static function."""
