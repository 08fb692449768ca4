# A git checkout lacks the built program, so there the modules run this, which runs the one on the PATH.
# Its argument is a hook's name, or "check" to ask whether hooks can run.
version=0.2.0

refuse() {
  printf '%s\n' "These modules need nomad-maintenance $version on the PATH, but $1." \
    "Install the binary that \"npm run build:binary\" makes from the commit in the module's source." >&2
  exit 2
}

program=$(command -v nomad-maintenance) || refuse "there is none"
found=$("$program" --version </dev/null) || refuse "$program does not start"
[ "$found" = "$version" ] || refuse "$program is version $found"

[ "$1" = check ] || exec "$program" terraform "$1"
echo '{ "program": "nomad-maintenance" }'
