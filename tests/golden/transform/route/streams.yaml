Gateway gw:
  listeners:
    - {name: tcp, protocol: TCP, port: 5432}
    - {name: tls, protocol: TLS, port: 443, hostname: "*.test", tls: {mode: Passthrough}}
TCPRoute db: {rules: [backendRefs: [{name: a, port: 80}, {name: none, port: 80}]]}
TLSRoute mail: {hostnames: [mail.test, mail.example], rules: [backendRefs: [{name: b, port: 80}]]}
