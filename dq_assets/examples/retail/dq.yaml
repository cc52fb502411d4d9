name: retail
