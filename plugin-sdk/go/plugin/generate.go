package plugin

import "encoding/base64"

// GenerateOnce gives this Secret a value that is made once, and returns it. Later calls get the stored one, also after
// an edit. The output must have this Dependent, since the object that Instruct took does not get the value.
//
//	password, err := secret.GenerateOnce(cx, "password", func() ([]byte, error) { return []byte(rand.Text()), nil })
func (d *Dependent) GenerateOnce(cx *Context, key string, generate func() ([]byte, error)) ([]byte, error) {
	value, err := d.storedOr(cx, key, generate)
	if err != nil {
		// Without the key, the output would remove the stored value.
		d.edit(func(Object) error { return err })
		return nil, err
	}
	// A call that has not seen the Secret yet must not replace the value.
	d.set(base64.StdEncoding.EncodeToString(value), "data", key).list("generated", key)
	return value, nil
}

func (d *Dependent) storedOr(cx *Context, key string, generate func() ([]byte, error)) ([]byte, error) {
	secret, err := d.edited()
	if err != nil || secret.Kind().Kind != "Secret" || !isMapOrNil(secret["data"]) {
		return nil, Terminal("InvalidOutput", "only a Secret can hold a value that is generated once")
	}
	cx.ExpectKey(secret.Namespace(), secret.Name(), key)
	live, err := Get[Object](cx, secret.Kind(), secret.Namespace(), secret.Name())
	if err != nil {
		return nil, err
	}
	if live == nil || live.At("data", key) == nil {
		return generate()
	}
	return base64.StdEncoding.DecodeString(live.Text("data", key))
}
