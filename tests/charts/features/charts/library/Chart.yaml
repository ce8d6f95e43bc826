apiVersion: v2
name: library
version: 0.1.0
type: library
