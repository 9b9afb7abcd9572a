<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-pytorch-trace">
    <comment>PyTorch trace</comment>
    <sub-class-of type="application/json"/>
    <glob pattern="*trace.json"/>
  </mime-type>
  <mime-type type="application/x-compressed-pytorch-trace">
    <comment>PyTorch trace, compressed</comment>
    <sub-class-of type="application/gzip"/>
    <glob pattern="*trace.json.gz"/>
    <glob pattern="steps-*.json.gz"/>
  </mime-type>
  <mime-type type="application/x-pytorch-export">
    <comment>Exported PyTorch model</comment>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.pt2"/>
  </mime-type>
</mime-info>
