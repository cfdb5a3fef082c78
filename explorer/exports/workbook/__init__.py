"""One design as a workbook, whose bill and yearly costs follow its inputs."""
