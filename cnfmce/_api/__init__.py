"""The public functions. Each imports what it needs when it is called.

In all of them, `spark` is a SparkSession to use, or False to run on this process's threads.
`settings` are those of docs/reference/settings.md, and override the TOML file `config`.
"""
