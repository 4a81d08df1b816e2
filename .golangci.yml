version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, modernize, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: backend/(cuda|ggml/lib)/, text: dupSubExpr} # it is in the code that cgo writes
      - {path: tensor/dtype.go, text: var-naming} # Q4_K and the rest are GGUF's own names
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [cosmos]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
