colour: red
