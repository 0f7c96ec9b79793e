"""From a config file to settings, and from settings to stacks. Reading one loads no CDK."""
