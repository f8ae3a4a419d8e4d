intermesh_port_assignment:
  {}
