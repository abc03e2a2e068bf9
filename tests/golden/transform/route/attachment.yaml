HTTPRoute no-section: {parentRefs: [{name: gw, sectionName: none}]}
HTTPRoute no-parent: {parentRefs: [name: none]}
HTTPRoute other/not-allowed: {parentRefs: [{name: gw, namespace: default}]}
HTTPRoute no-grant: {rules: [backendRefs: [{name: a, namespace: other, port: 80}]]}
GRPCRoute calls: {rules: [{matches: [method: {service: shop.Cart}], backendRefs: [{name: a, port: 80}]}]}
