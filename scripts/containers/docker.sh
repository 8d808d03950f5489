# shellcheck shell=bash
# The stages that use the virtual machine's Docker engine.

# Sweeps the two example answers to `relu`, on inputs that are small enough to emulate.
sweep() {
    mkdir -p tasks && sed 's/^rows = .*/rows = 7/' "$root/tests/corpus/tasks/relu.py" >tasks/relu.py
    kbctl sweep --platforms cpu --task-dir tasks --tasks relu \
        --responses "$root/examples/responses" "$@"
}

locked_image() {
    python3 -c 'import json; print(json.load(open("images.lock.json"))["cpu"]["image"])'
}

# What must confine the answers in a container that kbctl starts.
means() { [ "$landlock" = on ] && echo landlock-2 || echo separate-user; }

check_records() {
    python3 "$here/check_records.py" "$1" "$(means)" "$(locked_image)"
}

# The arguments are for `docker run`. They come after those that the Docker executor would give.
in_container() {
    local rights=(--cap-drop ALL --security-opt no-new-privileges)
    if [ "$1" = separate-user ]; then
        rights+=(--user 0:0 --env KBCTL_SEPARATE_USERS=1)
        rights+=(--cap-add={CHOWN,DAC_OVERRIDE,FOWNER,KILL,SETGID,SETUID})
    elif [ "$1" = user-namespace ]; then
        # This stands for an ordinary user on the host itself.
        rights+=(--security-opt seccomp=unconfined --security-opt systempaths=unconfined)
    fi
    docker run --rm --interactive --init --network none --read-only --tmpfs /tmp:exec,mode=1777 \
        "${rights[@]}" "$(locked_image)" "${@:2}"
}

stage_publish() {
    local base=(--platforms cpu --bases "cpu=$registry/base:1") to=(--registry "$registry/kbctl")
    kbctl images build "${base[@]}"
    kbctl images push --platforms cpu "${to[@]}"
    kbctl images lock "${base[@]}" "${to[@]}"
    [[ $(locked_image) == *"@$(crane digest "$(locked_image | cut -d @ -f 1)")" ]]
}

sandbox_tests() {
    [ -e pytest ] || "$root/.venv/bin/pip" install --quiet --target pytest pytest
    tar -c pytest -C "$root" pyproject.toml examples/responses tests/{conftest.py,support.py,sandbox} \
        scripts/containers/inside |
        in_container "$1" bash -ec "cd; tar -x --no-same-owner --warning no-timestamp
            bash scripts/containers/inside/sandbox_tests.sh $1"
}

stage_sandbox() { sandbox_tests "$(means)"; }

stage_namespaces() { sandbox_tests user-namespace; }

stage_conformance() {
    in_container "$(means)" \
        python -m kbctl doctor --conformance --platform cpu --language cpp </dev/null
}

stage_sweep() {
    local run="sweep-$landlock" ours=(--filter label=kbctl/run --quiet)
    rm -rf "$run"*
    sweep --executor docker --out "$run" &
    local sweeping=$!
    until in_guest is_compiling 2>/dev/null; do kill -0 "$sweeping"; done
    docker kill "$(docker ps "${ours[@]}")"
    wait "$sweeping"
    check_records "$run"
    # The run folder alone must name the image, and the engine must fetch it by its digest.
    docker images --filter label=kbctl.schema --quiet | sort -u | xargs docker rmi --force --no-prune
    mkdir "$run-elsewhere" && (cd "$run-elsewhere" && kbctl reproduce "../$run" --out again)
    check_records "$run-elsewhere/again"
    [ -z "$(docker ps --all "${ours[@]}")" ]
}
