name: devenv
description: Run devenv scenarios with cached tools, and publish their reports.
inputs:
  arguments:
    description: What follows `devenv run`. Quotes group words; nothing is expanded.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .
  report-name:
    description: The name of the artifact that holds the reports. It must be unique in a run.
    default: devenv-${{ github.job }}-${{ strategy.job-index }}
outputs:
  junit:
    description: The path of the JUnit file.
    value: ${{ steps.install.outputs.reports }}/junit.xml
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false # the job's own Python stays first on PATH
    - id: install
      name: Install devenv
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        own=$RUNNER_TEMP/devenv
        "$PYTHON" -m venv "$own/venv"
        "$own/venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        mkdir -p "$own/bin" "$own/cache/tools"
        ln -sf "$own/venv/bin/devenv" "$own/bin"
        echo "$own/bin" >>"$GITHUB_PATH"
        echo "DEVENV_CACHE=$own/cache" >>"$GITHUB_ENV"
        pins=$(shasum -a 256 <"$GITHUB_ACTION_PATH/devenv/host/pins.py" | cut -c1-16)
        {
          echo "tools=$own/cache/tools"
          echo "prefix=devenv-$RUNNER_OS-$RUNNER_ARCH-$pins"
          echo "reports=$(mktemp -d "$own/reports-XXXXXX")"
        } >>"$GITHUB_OUTPUT"
    - id: restore
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.install.outputs.tools }}
        key: ${{ steps.install.outputs.prefix }}
        restore-keys: ${{ steps.install.outputs.prefix }}-
    - id: run
      name: Run the scenarios
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        REPORTS: ${{ steps.install.outputs.reports }}
      run: |
        printf '%s\n' "--junit '$REPORTS/junit.xml' --artifacts '$REPORTS'" "$ARGUMENTS" |
          xargs devenv run
    # The key names the tools that are there, so the cache is saved only when it has gained one.
    - id: list
      name: List the tools
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      env:
        PREFIX: ${{ steps.install.outputs.prefix }}
      run: |
        listed=$(cd "$DEVENV_CACHE/tools" && echo ./*/* | shasum -a 256 | cut -c1-16)
        echo "key=$PREFIX-$listed" >>"$GITHUB_OUTPUT"
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() && steps.list.outputs.key != steps.restore.outputs.cache-matched-key }}
      with:
        path: ${{ steps.install.outputs.tools }}
        key: ${{ steps.list.outputs.key }}
    - uses: actions/upload-artifact@v6
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      with:
        name: ${{ inputs.report-name }}
        path: ${{ steps.install.outputs.reports }}
