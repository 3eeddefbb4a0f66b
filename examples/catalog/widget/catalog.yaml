---
# A file-based catalog of one operator, with two versions.
schema: olm.package
name: widget
defaultChannel: stable
---
schema: olm.channel
package: widget
name: stable
entries:
  - name: widget.v1.0.0
  - name: widget.v1.1.0
    replaces: widget.v1.0.0
---
schema: olm.bundle
package: widget
name: widget.v1.0.0
image: registry.example/widget-bundle:v1.0.0
properties:
  - type: olm.package
    value: {packageName: widget, version: 1.0.0}
---
schema: olm.bundle
package: widget
name: widget.v1.1.0
image: registry.example/widget-bundle:v1.1.0
properties:
  - type: olm.package
    value: {packageName: widget, version: 1.1.0}
