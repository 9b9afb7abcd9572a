# shellcheck shell=bash
# Completes commands, flags and choices from the program's own help, and file names otherwise.

_reprise() {
  local word=$2 previous=$3 command=() help words=
  ((COMP_CWORD > 1)) && command=("${COMP_WORDS[1]}")
  [[ ${command[0]:-} == trace ]] && ((COMP_CWORD > 2)) && command+=("${COMP_WORDS[2]}")
  help=$(command reprise "${command[@]}" --help 2>/dev/null)
  if [[ $word == -* ]]; then
    words=$(grep -oE '^  (-h,)?--[a-z0-9-]+' <<<"$help" | sed 's/.*--/--/')
  elif [[ $previous == --* ]]; then
    words=$(awk -v flag="$previous" '$1 == flag && $2 ~ /\|/ { gsub(/\|/, " ", $2); print $2 }' <<<"$help")
  else
    words=$(sed '1,/^Subcommands:/d' <<<"$help" | grep -oE '^  [a-z]+')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _reprise reprise
