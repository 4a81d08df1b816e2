version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, modernize, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: backend/cuda/, text: dupSubExpr} # it is in the code that cgo writes
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [cosmos]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
