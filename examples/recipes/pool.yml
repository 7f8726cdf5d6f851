name: End-to-end tests
on: pull_request
jobs:
  test:
    runs-on: self-hosted
    env:
      HOLDFAST_URL: ${{ secrets.REDIS_URL }}
    steps:
      - uses: actions/checkout@v4
      - name: Take a test environment
        run: |
          token=$(holdfast acquire --any -v --ttl 10m --wait 30m --label "run $GITHUB_RUN_ID" staging-1 staging-2 staging-3)
          echo "::add-mask::$token"
          echo "HOLDFAST_TOKEN=$token" >> "$GITHUB_ENV"
          name=$(holdfast run --token "$token" -- printenv HOLDFAST_NAME)
          echo "TARGET=$name" >> "$GITHUB_ENV"
      - run: holdfast run -- ./deploy.sh "$TARGET"
      - run: holdfast run -- ./test.sh "$TARGET"
      - name: Give it back
        if: always() && env.HOLDFAST_TOKEN != ''
        run: holdfast release
