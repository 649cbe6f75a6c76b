"""Which files and versions to check, in git, Git LFS, DVC or on the disk. Imports nothing heavy."""
