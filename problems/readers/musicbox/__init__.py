"""NCAR's MusicBox: a mechanism in JSON, with tables of conditions."""
