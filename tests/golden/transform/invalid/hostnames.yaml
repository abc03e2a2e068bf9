HTTPRoute shop:
  hostnames: ["Shop.test, www.shop.test:80", shop_x.test, "*mall.example.com"]
TrafficPolicy guard:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  apiKey: {secretRefs: [name: keys]}
