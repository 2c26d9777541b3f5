- id: hole-check
  name: hole check
  description: Fails if the committed bundles are stale, or the settings go beyond a policy. hole must be on the PATH.
  entry: hole check
  language: system
  # The settings can name a script or an allow file anywhere in the project.
  always_run: true
  pass_filenames: false
