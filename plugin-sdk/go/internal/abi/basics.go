package abi

import "encoding/json"

// ReadConfig decodes the Reconciler's plugin.config.
func ReadConfig(host Basics, into any) error {
	if err := json.Unmarshal([]byte(host.Config()), into); err != nil {
		return Terminal("InvalidConfig", "cannot read plugin.config: "+err.Error())
	}
	return nil
}

// ReadAsset fails for an asset that the Reconciler lacks.
func ReadAsset(host Basics, name string) ([]byte, error) {
	if contents, found := host.Asset(name); found {
		return contents, nil
	}
	return nil, Terminal("InvalidConfig", "plugin.assets has no "+name)
}
