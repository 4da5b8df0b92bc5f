#!/bin/sh
# Makes the encrypted files, and what sops itself decrypts them to. Last run with sops 3.13.1.
set -eu
cd "$(dirname "$0")"
export SOPS_AGE_KEY_FILE=key.txt
key=$(sed -n 's/^# public key: //p' key.txt)
other=$(sed -n 's/^# public key: //p' other-key.txt)

# encrypt NAME INPUT-TYPE OUTPUT-TYPE [FLAG...] reads standard input.
encrypt() {
	name=$1 from=$2 to=$3
	shift 3
	sops encrypt --age "$key" --input-type "$from" --output-type "$to" --filename-override "$name" "$@" >"$name"
}

encrypt values.sops.yaml yaml yaml <plain.yaml
encrypt partial.sops.yaml yaml yaml --encrypted-regex '^(password|remote)$' <plain.yaml
printf 'creation_rules:\n  - {age: "%s,%s", encrypted_regex: "^password$", mac_only_encrypted: true}\n' "$other" "$key" >rules.tmp
sops --config rules.tmp encrypt plain.yaml >mac-only.sops.yaml
rm rules.tmp
printf 'a: MARKER-one\nm: {x: 1}\n---\nb: MARKER-two\nm: {z: 2}\n' | encrypt documents.sops.yaml yaml yaml
printf '{"auth": {"password": "MARKER-json"}, "big": 1000000, "ratio": 0.5, "on": true, "list": [1, "a"], "n_unencrypted": 12345678}' |
	encrypt values.sops.json json json
for name in values.sops.yaml partial.sops.yaml mac-only.sops.yaml documents.sops.yaml values.sops.json; do
	sops decrypt "$name" >"$name.plain"
done

printf 'MARKER\000\377,a=b\r\n' | encrypt bytes.sops binary binary
printf 'a: MARKER-whole\n' | encrypt whole-values.sops binary binary
printf 'A=MARKER\n' | encrypt variables.sops.env dotenv dotenv
