# yaml-language-server: $schema=../schema.json
# A SOAP service. Values are escaped as XML, and the reply is read as a tree.
name: Order lookup
agent:
  url: http://127.0.0.1:8000
skills:
  order:
    description: Look an order up by its number
    request:
      path: /OrderService
      headers: { Content-Type: text/xml; charset=utf-8, SOAPAction: '"GetOrder"' }
      text: |
        <s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/">
          <s:Body><GetOrder xmlns="urn:orders"><Number>{{ text }}</Number></GetOrder></s:Body>
        </s:Envelope>
    reply:
      - when: body.Envelope.Body.Fault
        fail: "{{ body.Envelope.Body.Fault.faultstring }}"
      - data: "{{ body.Envelope.Body.GetOrderResponse.Order }}"
