module webapp

go 1.21

require trimtab.dev/sdk v0.0.0

replace trimtab.dev/sdk => ../../../plugin-sdk/go
