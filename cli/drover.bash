# Bash completion for drover. Where it offers nothing, bash completes the names of files.

_drover_offer() {
  mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

_drover_run() {
  local with_value='--arg-file --colsep --cores --deadline --delay --gpus --halt --header --joblog --jobs
    --results --retries --timeout --trace --workdir'
  local without_value='--bar --csv --dry-run --eta --help --keep-order --line-buffer --link --null
    --progress --resume --resume-failed --tag --ungroup --version'
  local at word
  for ((at = 2; at < COMP_CWORD; at++)); do
    word=${COMP_WORDS[at]}
    # Options end where the command starts.
    [[ $word == -* ]] || return 0
    [[ $word == -[aCjNP] || " ${with_value//$'\n'/ } " == *" $word "* ]] || continue
    if ((++at == COMP_CWORD)); then
      case $word in
        --halt) _drover_offer -W 'never now,fail=1 soon,fail=1 now,success=1 soon,success=1' ;;
        --results | --workdir) _drover_offer -d ;;
      esac
      return 0
    fi
  done
  case ${COMP_WORDS[COMP_CWORD]} in
    -*) _drover_offer -W "$with_value $without_value" ;;
    */* | :*) ;;
    *) _drover_offer -c ;;
  esac
}

_drover() {
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _drover_offer -W 'run status report topology --help --version'
  elif [[ ${COMP_WORDS[1]} == run ]]; then
    _drover_run
  elif [[ ${COMP_WORDS[1]} == status && ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
    _drover_offer -W '--json --help'
  elif [[ ${COMP_WORDS[1]} == report && ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
    _drover_offer -W '-o --help'
  fi
}

complete -o default -F _drover drover
