// Package yamltext turns the bytes of users' files into YAML documents, with the meaning that Helm
// and kubectl give them and the line of every key. It touches no file and no network.
//
// Its errors never quote a value, because any input may hold a secret.
package yamltext
