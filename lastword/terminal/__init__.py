"""`lastword chat`: a terminal that is the delivery worker of its own chat."""
